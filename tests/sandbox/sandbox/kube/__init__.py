"""A real control plane for each cluster, and stand-ins for what EKS and its nodes do to it."""
