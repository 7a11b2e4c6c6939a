must_vote: [safety]
must_approve: [verifier]
