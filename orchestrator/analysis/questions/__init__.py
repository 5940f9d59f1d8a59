"""One module a question. Each `answer` takes the rows of one GPU model and gives its verdict first."""
