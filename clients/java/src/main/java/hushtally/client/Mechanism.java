package hushtally.client;

/** The mechanisms that this version knows, each with the parameters that a manifest must give. */
enum Mechanism {
  RANDOMIZED_RESPONSE("local_epsilon"),
  UNARY_ENCODING("local_epsilon"),
  SAMPLED_FLAGS("local_epsilon"),
  SUBSET_SELECTION("local_epsilon subset_size"),
  HISTOGRAM("local_epsilon edges group_size groups bucket_subset_size group_subset_size"),
  LOCAL_HASHING("local_epsilon cohorts buckets"),
  SET_HASHING("local_epsilon cohorts buckets max_items"),
  PADDED_SET("local_epsilon max_items"),
  HEAVY_HITTERS("local_epsilon cohorts buckets max_length"),
  COUNT_MEAN_SKETCH("local_epsilon rows columns"),
  HADAMARD_SKETCH("local_epsilon rows columns"),
  ONE_BIT_MEAN("local_epsilon maximum steps gamma"),
  D_BIT_FLIP("local_epsilon buckets d"),
  RAPPOR("f p q bits hashes cohorts hash");

  private final String parameters;

  Mechanism(String parameters) {
    this.parameters = parameters;
  }

  /** Whether it remembers noise in a way of its own, for a lasting metric or any other. */
  boolean hasItsOwnMemory() {
    return this == ONE_BIT_MEAN || this == D_BIT_FLIP || this == RAPPOR;
  }

  String[] parameters() {
    return parameters.split(" ");
  }

  /** Throws IllegalArgumentException if the value is not of this parameter's type. */
  static Object parameter(String key, Object value) {
    switch (key) {
      case "edges":
        JsonText.list(value).forEach(JsonText::number);
        return value;
      case "hash":
        return JsonText.text(value);
      case "local_epsilon":
      case "maximum":
      case "gamma":
      case "f":
      case "p":
      case "q":
        return Keys.amount(value);
      default:
        return Keys.count(value);
    }
  }
}
