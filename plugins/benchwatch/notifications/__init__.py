"""The digest of a campaign, and its delivery."""
