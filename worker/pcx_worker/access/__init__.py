"""Who is calling, and what they may do: tokens, disabled accounts and login providers."""
