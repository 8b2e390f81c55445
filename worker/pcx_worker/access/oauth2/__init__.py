"""Login through Google or another OpenID Connect provider."""
