"""Sessions and audits as documents for people: in a terminal, as one HTML file, or as Markdown."""
