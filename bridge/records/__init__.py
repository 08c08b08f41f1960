"""What the workers and the commands share: the switches, the event log, and the reports on sessions and cuts."""
