"""The compiler's fixed limits. Those that only tune one pass or backend stay beside it."""

# Past these, a program is refused as too large.
MOST_NODES = 400_000  # operations, once helpers are inlined
DEEPEST_CALLS = 200  # calls inside calls
DEEPEST_LOOPS = 18  # Python allows 20 nested loops
MOST_UNROLLED = 512  # iterations, of a loop that cannot stay one
MOST_STATEMENTS = 1_000_000  # that are read for one call, in all passes together
MOST_RETRIED = 60_000  # the same, of packages' statements, after which a refusal stands
MOST_DISCARDED = 60_000  # operations from passes that were started again, where a package is read
MOST_PASSES = 24  # over the body of one loop, until the types at its head settle
MOST_ALTERNATIVES = 8  # unlike values that one name may hold after a branch
DEEPEST_BY_SIZES = 12  # levels of a recursion that is inlined for the sizes of this call

# Past these, the frontend writes the program in another form.
FEW_ITERATIONS = 16  # a loop that could stay one, at some cost, is unrolled up to so many
FEW_CHARACTERS = 4  # the same, for a loop over a string
MOST_CONSTANT_KEYS = 64  # and for one over records, if most of its iterations then do nothing
LONGEST_UNROLLED = 8  # a longer list of like trees keeps its length open
MOST_SPLITS = 200  # statements read once for each form, before handlers that cause it are left out
MANY_PASSES = 4  # over a program, before the code of packages is specialised on sizes
LARGEST_SETTING = 100_000  # elements, of an array on whose contents code may be specialised
MOST_ITEMS = 2000  # a larger container of unlike items is an opaque object
LONGEST_CHAIN = 8  # keys that are compared one by one
DEEPEST_BRANCHES = 8  # that hold the rest of their block; past this, flags keep the code flat
LONGEST_FIXED_LIST = 64  # items, of a list of the caller's whose items are written to
LONGEST_DEFINITION = 5  # nodes; a longer definition is not written out where nothing needs it
