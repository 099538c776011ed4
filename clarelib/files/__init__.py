"""What is read and written: rows, records, and a run's identity."""
