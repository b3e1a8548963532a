"""The respondent's page: interviews that the server conducts, in the words and by the links of a study."""
