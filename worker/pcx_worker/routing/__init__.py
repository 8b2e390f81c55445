"""Routes and middleware as plain synchronous functions, free of any web framework."""
