# Writes workspace.RData for test_saved_files.py, in the format of R before 3.5, which records no encoding.
people <- data.frame(
  sex = haven::labelled_spss(c("m", "f", "x"), c("Männlich" = "m", Weiblich = "f", Refused = "x"), na_values = "x"),
  id = bit64::as.integer64(c("9007199254740993", NA, "9007199254740992")),
  site = structure(factor(rep("Köln", 3)), label = "Größte Stadt"),
  unasked = factor(rep(NA, 3)),
  day = as.Date(c(0, Inf, NA)),
  start = as.POSIXct("2020-01-31 00:30", tz = "Europe/Berlin")
)
# As haven 1 made them.
people$agrees <- structure(c(1, 2, 9), labels = c(Ja = 1, Nein = 2), na_values = 9, class = c("labelled_spss", "labelled"))
people$reversed <- 3 - structure(c(1, 2, 1), labels = c(Ja = 1, Nein = 2))
helper <- function(x) x + 1
save(people, helper, file = "workspace.RData", version = 2)
