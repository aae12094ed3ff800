"""The loop IR, and what the CPU and GPU backends share of making it."""
