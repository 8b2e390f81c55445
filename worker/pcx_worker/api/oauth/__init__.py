"""The app's OAuth 2.1 authorization server, through which an assistant connects by URL."""
