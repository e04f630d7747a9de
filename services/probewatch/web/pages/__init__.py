"""The page: what each view shows, and how it is rendered."""
