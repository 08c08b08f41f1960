"""What the workers and the commands share on disk, apart from the ledger: activity and switches."""
