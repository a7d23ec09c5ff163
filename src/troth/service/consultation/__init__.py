"""Public consultations: the participant's and the organiser's pages and routes, on top of a forum."""
