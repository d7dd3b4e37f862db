"""Speed, memory and quality against peers. Each module here is one family; see README.md."""
