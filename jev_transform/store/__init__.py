"""The ledger on disk, and getting a cut result back."""
