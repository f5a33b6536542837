package hushtally.client;

/** What the person has answered. Ask if it is {@link #UNASKED} or {@link #OUTDATED}. */
public enum Consent {
  /** There is no answer yet. Nothing is stored or sent. */
  UNASKED,
  /** The person has agreed to bounds that cover this manifest. */
  GIVEN,
  /** The person has refused, or nothing may be stored, such as under {@code DO_NOT_TRACK}. */
  DECLINED,
  /** This manifest is looser than the one agreed to. Only the metrics agreed to are sent. */
  OUTDATED
}
