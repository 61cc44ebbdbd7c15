"""One outcome whose regression differs by class: on any predictors, or on the times of a person's visits."""
