/** The debug output's lines, which clients/conformance/data/debug.json fixes for every library. */

export const WORDS = {
  on: "debug is on, with the state in {0}; only a flush sends, to {1}",
  do_not_track: "nothing is stored or sent, and the server is not checked: unset DO_NOT_TRACK",
  no_folder:
    "nothing is stored or sent, and the server is not checked: give the app's name, or an absolute folder of this user",
  unasked:
    "nothing is stored or sent, and the server is not checked: ask for consent, and call enable",
  declined:
    "nothing is stored or sent, and the server is not checked: consent was declined, until enable is called",
  other_route:
    "nothing is sent, and the server is not checked: consent was for another route; ask again, and call enable",
  trouble: "the state cannot be used ({0}); check the folder",
  recorded: "{0}: recorded {1}",
  not_stored: "{0}: did not store {1}",
  segment: "{0}: the segment is {1}",
  no_metric: "there is no metric {0}; the nearest is {1}",
  bad_value: "{0}: bad value {1}; give {2}",
  bad_call: "{0}: {1} does not fit this metric; see its entry in the manifest",
  outdated: "{0}: not sent, because consent is outdated; ask again, and call enable",
  early: "{0}: not sent before its start, at {1}",
  over: "{0}: not sent, because it has ended",
  no_segment: "{0}: not sent without a segment; set one of {1}",
  begun:
    "{0}: a first flush only begins its period, and drops earlier events; it is sent by the first flush from {1}",
  not_chosen:
    "{0}: one_in skips this window on this device; it is sent by the first flush from {1}",
  used: "{0}: has had its turn in this window; it is sent by the first flush from {1}",
  empty: "{0}: optional, and not sent until it is recorded",
  due: "{0}: due now",
  backing_off: "backing off after a failure; reports wait for the first flush from {0}",
  delivered: "{0}: delivered",
  lost: "{0}: refused by the server, and dropped",
  undelivered: "not delivered ({0}); a later flush tries again",
  reached: "reached the {0} at {1}",
  unreachable: "cannot reach {0} ({1}); start the server, or correct the host and port",
  tls: "no TLS with {0} ({1}); check the certificate, and whether the server speaks https",
  proxy: "cannot reach {0} through the proxy ({1}); check the proxy's settings, or no_proxy",
  not_found: "nothing is at {0} (404); correct the path or the project, or upgrade the server",
  stranger: "no hushtally {0} answers at {1} ({2}); correct the address, or see the server's log",
  clock: "this clock says {0} and the server's {1}; set the wrong one, or reports may be refused",
  accepted: "{0}: the server accepts it",
  unknown_metric:
    "{0}: the server does not know it; restart the server with it, or export the manifest again",
  other_fingerprint: "{0}: the server has another definition; export the manifest again",
  other_windows: "{0}: the server has other windows; export the manifest again",
  unknown_segments:
    "{0}: the server lacks some of its segments; restart the server with them, or export the manifest again",
  not_started: "{0}: the server refuses it until its start",
  ended: "{0}: the server has ended it; remove it from the app",
  relayed: "{0}: the server takes it only through a relay; export the manifest again",
  other_key: "{0}: the server has another key; export the manifest again",
  too_little_cover:
    "{0}: the relay adds less cover than the manifest asks; export the manifest again",
  no_terms: "{0}: the relay has no terms yet; run hushtally init",
  unknown_verdict: "{0}: the server's verdict is unknown; upgrade this library",
};

export type Key = keyof typeof WORDS;
