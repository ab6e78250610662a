"""Stand-ins for GitHub and GitLab, and for their CI runners. See docs/sandbox-forges.md."""
