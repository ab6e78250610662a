"""Measures eks-deploy beside its peers, in the sandbox."""
