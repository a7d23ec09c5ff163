"""Truth discovery for `troth.resolve`. Each kind of answer in `kinds/` lists the `methods/` that it takes."""
