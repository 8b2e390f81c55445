"""Tokens, accounts, OAuth2, one-time codes and mail."""
