"""Every work that the project cites, in alphabetical order, for the report and the manual."""

REFERENCES = {
    "Aas et al., 2021": "Aas, K., Jullum, M. and Løland, A. (2021). Explaining individual predictions when "
    "features are dependent: more accurate approximations to Shapley values. Artificial Intelligence, 298, "
    "103502.",
    "Apley and Zhu, 2020": "Apley, D. W. and Zhu, J. (2020). Visualizing the effects of predictor variables "
    "in black box supervised learning models. Journal of the Royal Statistical Society B, 82, 1059–1086.",
    "Benjamini and Hochberg, 1995": "Benjamini, Y. and Hochberg, Y. (1995). Controlling the false discovery "
    "rate: a practical and powerful approach to multiple testing. Journal of the Royal Statistical Society "
    "B, 57, 289–300.",
    "Biecek and Burzykowski, 2021": "Biecek, P. and Burzykowski, T. (2021). Explanatory Model Analysis. "
    "Chapman and Hall/CRC.",
    "Borgonovo, 2007": "Borgonovo, E. (2007). A new uncertainty importance measure. Reliability Engineering "
    "and System Safety, 92, 771–784.",
    "Breiman, 2001": "Breiman, L. (2001). Random forests. Machine Learning, 45, 5–32.",
    "Breiman et al., 1984": "Breiman, L., Friedman, J. H., Olshen, R. A. and Stone, C. J. (1984). "
    "Classification and Regression Trees. Wadsworth.",
    "Cappelli and Grimaldi, 2023": "Cappelli, F. and Grimaldi, S. (2023). Feature importance measures for "
    "hydrological applications: insights from a virtual experiment. Stochastic Environmental Research and "
    "Risk Assessment, 37, 4921–4939.",
    "Casalicchio et al., 2018": "Casalicchio, G., Molnar, C. and Bischl, B. (2018). Visualizing the feature "
    "importance for black box models. ECML PKDD 2018, Lecture Notes in Computer Science, 11051, 655–670.",
    "Chamma et al., 2023": "Chamma, A., Engemann, D. A. and Thirion, B. (2023). Statistically valid "
    "variable importance assessment through conditional permutations. Advances in Neural Information "
    "Processing Systems, 36.",
    "Chan et al., 1983": "Chan, T. F., Golub, G. H. and LeVeque, R. J. (1983). Algorithms for computing the "
    "sample variance: analysis and recommendations. The American Statistician, 37, 242–247.",
    "Clifford et al., 1989": "Clifford, P., Richardson, S. and Hémon, D. (1989). Assessing the significance "
    "of the correlation between two spatial processes. Biometrics, 45, 123–134.",
    "Friedman, 2001": "Friedman, J. H. (2001). Greedy function approximation: a gradient boosting machine. "
    "Annals of Statistics, 29, 1189–1232.",
    "Frye et al., 2020": "Frye, C., Rowat, C. and Feige, I. (2020). Asymmetric Shapley values: "
    "incorporating causal knowledge into model-agnostic explainability. Advances in Neural Information "
    "Processing Systems, 33.",
    "Goldstein et al., 2015": "Goldstein, A., Kapelner, A., Bleich, J. and Pitkin, E. (2015). Peeking "
    "inside the black box: visualizing statistical learning with plots of individual conditional "
    "expectation. Journal of Computational and Graphical Statistics, 24, 44–65.",
    "Gupta et al., 2009": "Gupta, H. V., Kling, H., Yilmaz, K. K. and Martinez, G. F. (2009). Decomposition "
    "of the mean squared error and NSE performance criteria: implications for improving hydrological "
    "modelling. Journal of Hydrology, 377, 80–91.",
    "Islam et al., 2026": "Islam, S., Ali, S. and Kaushal, R. (2026). xaiHydro: Explainable AI Tools for "
    "Hydro-Climate Modelling. R package.",
    "Ke et al., 2017": "Ke, G. et al. (2017). LightGBM: a highly efficient gradient boosting decision tree. "
    "Advances in Neural Information Processing Systems, 30.",
    "Kratzert et al., 2019": "Kratzert, F., Herrnegger, M., Klotz, D., Hochreiter, S. and Klambauer, G. "
    "(2019). NeuralHydrology – interpreting LSTMs in hydrology. Lecture Notes in Computer Science, 11700, "
    "347–362.",
    "Künsch, 1989": "Künsch, H. R. (1989). The jackknife and the bootstrap for general stationary "
    "observations. Annals of Statistics, 17, 1217–1241.",
    "Li et al., 2022": "Li, W. et al. (2022). Widespread increasing vegetation sensitivity to soil "
    "moisture. Nature Communications, 13, 3959.",
    "Lundberg and Lee, 2017": "Lundberg, S. M. and Lee, S.-I. (2017). A unified approach to interpreting "
    "model predictions. Advances in Neural Information Processing Systems, 30.",
    "Lundberg et al., 2020": "Lundberg, S. M. et al. (2020). From local explanations to global "
    "understanding with explainable AI for trees. Nature Machine Intelligence, 2, 56–67.",
    "Nadeau and Bengio, 2003": "Nadeau, C. and Bengio, Y. (2003). Inference for the generalization error. "
    "Machine Learning, 52, 239–281.",
    "Nadel and Wettenstein, 2026": "Nadel, A. and Wettenstein, R. (2026). From decision trees to Boolean "
    "logic: a fast and unified SHAP algorithm. Proceedings of the AAAI Conference on Artificial "
    "Intelligence, 40, 24476–24485.",
    "Nash and Sutcliffe, 1970": "Nash, J. E. and Sutcliffe, J. V. (1970). River flow forecasting through "
    "conceptual models part I: a discussion of principles. Journal of Hydrology, 10, 282–290.",
    "Plischke et al., 2013": "Plischke, E., Borgonovo, E. and Smith, C. L. (2013). Global sensitivity "
    "measures from given data. European Journal of Operational Research, 226, 536–550.",
    "Ribeiro et al., 2016": "Ribeiro, M. T., Singh, S. and Guestrin, C. (2016). “Why should I trust you?” "
    "Explaining the predictions of any classifier. Proceedings of the 22nd ACM SIGKDD Conference, "
    "1135–1144.",
    "Shah and Peters, 2020": "Shah, R. D. and Peters, J. (2020). The hardness of conditional independence "
    "testing and the generalised covariance measure. Annals of Statistics, 48, 1514–1538.",
    "Staniak and Biecek, 2018": "Staniak, M. and Biecek, P. (2018). Explanations of model predictions with "
    "live and breakDown packages. The R Journal, 10(2), 395–409.",
    "Steele et al., 2014": "Steele, G. L., Lea, D. and Flood, C. H. (2014). Fast splittable pseudorandom "
    "number generators. Proceedings of OOPSLA 2014, 453–472.",
    "Štrumbelj and Kononenko, 2014": "Štrumbelj, E. and Kononenko, I. (2014). Explaining prediction models "
    "and individual predictions with feature contributions. Knowledge and Information Systems, 41, 647–665.",
    "Sundararajan et al., 2017": "Sundararajan, M., Taly, A. and Yan, Q. (2017). Axiomatic attribution for "
    "deep networks. Proceedings of the 34th International Conference on Machine Learning, 3319–3328.",
    "Wilks, 2016": "Wilks, D. S. (2016). “The stippling shows statistically significant grid points”: how "
    "research results are routinely overstated and overinterpreted, and what to do about it. Bulletin of "
    "the American Meteorological Society, 97, 2263–2273.",
}
