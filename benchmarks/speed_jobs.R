# One timed job: `Rscript speed_jobs.R polca|mclust DATA MAX_CLASSES`. It prints its log-likelihoods as JSON.
arguments <- commandArgs(trailingOnly = TRUE)
data <- read.csv(arguments[2])
sizes <- seq_len(as.integer(arguments[3]))
set.seed(1)

if (arguments[1] == "polca") {
  items <- as.formula(sprintf("cbind(%s) ~ 1", paste(names(data), collapse = ", ")))
  loglik <- sapply(sizes, function(k) poLCA::poLCA(items, data, k, nrep = 20, verbose = FALSE, calc.se = FALSE)$llik)
} else {
  suppressMessages(library(mclust))
  structures <- c("EEI", "VVI", "EEE", "VVV")
  bic <- mclustBIC(data, sizes, structures, verbose = FALSE)
  counts <- outer(sizes, structures, Vectorize(function(k, name) nMclustParams(name, ncol(data), k)))
  loglik <- as.vector((bic[, structures] + counts * log(nrow(data))) / 2)
}
cat(sprintf('{"loglik": [%s]}\n', paste(ifelse(is.na(loglik), "NaN", loglik), collapse = ", ")))
