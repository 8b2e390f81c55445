"""What scripts see of routing: routes, middleware, requests and responses."""
