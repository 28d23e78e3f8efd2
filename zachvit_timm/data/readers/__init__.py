"""One reader for each form of data. A reader only lists rows; `samples` checks them."""
