"""What pods really use, from the metrics API or Prometheus."""
