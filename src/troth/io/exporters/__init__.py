"""Write merged boxes and spans in the formats that training tools read."""
