"""From a model's assessment to advice: what is on offer, what to buy, and when to stop."""
