// The page of one request.

const traced = await unpack(byId("block").textContent);
byId("problems").append(element("div", "body", questionView(traced), answerView(traced)));
