"""What models see: panels of arrays, the windows cut from them and their scaling. No table reaches here."""
