"""What crosses Temporal, and the transcript. Plain data: open runs and stores hold these shapes,
so a field may be added with a default, but never renamed or removed."""
