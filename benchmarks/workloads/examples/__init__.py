"""The programs in examples/, one workload for each."""
