"""The hooks of a user's model class: its overrides, its learner and its predict."""
