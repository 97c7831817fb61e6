"""Play whole episodes on the real environment, with a policy or the user's own rule."""
