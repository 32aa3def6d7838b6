"""How labels follow from latent functions. `base.Likelihood` says what each kind must supply."""
