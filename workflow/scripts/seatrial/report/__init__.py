"""From results to the HTML report and the CSV file."""
