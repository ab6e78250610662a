"""EKS. It refuses what the real service refuses, and its resources settle after a number of polls."""
