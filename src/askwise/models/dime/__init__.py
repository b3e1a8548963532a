"""`dime`: a predictor, and a value network that learns the drop in its loss (Gadgil et al. 2024).

At the optimum the value of item i is I(y; x_i | x_S), or with squared loss the expected drop in variance.
"""

from askwise.models.dime.model import Dime

METHOD = Dime
