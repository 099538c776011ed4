"""What only one or two notebooks need. Setting up a study puts this folder within reach."""
