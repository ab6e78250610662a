"""A stand-in for AWS, Kubernetes, GitHub and GitLab on loopback. See docs/sandbox.md."""
