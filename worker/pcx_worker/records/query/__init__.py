"""Reading records: finding, listing and checking access under rules, then shaping the answer."""
