"""Values as the API spells them: conversions, JSON, formats, patterns and passwords."""
