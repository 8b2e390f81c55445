"""QuickJS, and the bridge by which JavaScript holds Python objects."""
