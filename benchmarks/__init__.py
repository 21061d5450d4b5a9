"""What toolhand itself costs, measured against a scripted server. See README.md."""
