"""Login flows and account upkeep: one-time codes, mailed links, alerts and throttling."""
