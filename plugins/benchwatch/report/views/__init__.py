"""What each page shows, read from the stores. The dashboard and the offline report render the same views."""
