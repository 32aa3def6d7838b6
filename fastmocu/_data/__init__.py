"""Users' data in the form that scoring needs: pools, features, losses, and their limits."""
