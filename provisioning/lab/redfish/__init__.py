"""The lab's BMCs."""
