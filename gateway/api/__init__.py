"""HTTP: routes, authentication and delivery."""
